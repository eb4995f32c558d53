"""The E step that samples: data augmentation on a sequence of regressions, of any width."""
