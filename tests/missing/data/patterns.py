def patterns(cases):
    """Cases as {labels: count}, with None for no answer."""
    levels = [(*labels, None) for labels in cases.levels.values()]
    return {
        tuple(labels[code] for labels, code in zip(levels, row, strict=True)): count
        for row, count in zip(cases.codes, cases.counts, strict=True)
    }
