"""The manual's pictures of tables, made by running the examples on its pages."""

import re

from benchmarks import harness

PICTURES = {
    "tables.md": ["table-bounds"],
    "sensitivity.md": ["table-sensitivity", "table-trial"],
}


def main():
    quick = harness.parser(__doc__).parse_args().quick
    for page, names in PICTURES.items():
        text = (harness.ROOT / "docs" / page).read_text(encoding="utf-8")
        namespace = {}
        # A picture shows the `figure` of the examples above it.
        for name in names:
            above, text = text.split(f"(img/{name}.png)")
            for block in re.findall(r"^```python\n(.*?)^```", above, re.MULTILINE | re.DOTALL):
                exec(block, namespace)
            harness.save_figure(namespace["figure"], name, quick)


if __name__ == "__main__":
    main()
