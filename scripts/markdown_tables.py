"""A report's tables as the manual shows them."""


def markdown(table):
    rows = [
        [f"**{cell}**" if (row, column) in table.best else cell for column, cell in enumerate(cells)]
        for row, cells in enumerate(table.rows)
    ]
    rule = ["---", *["--:"] * (len(table.headings) - 1)]
    return "\n".join(
        [table.title, "", *(f"| {' | '.join(line)} |" for line in [table.headings, rule, *rows])]
    )
