"""What tables and networks share: their verbs, their posteriors, and the model of who answers."""
