from gainhmm.paper.markdown import format_markdown_table


def test_columns_are_aligned_and_cells_cannot_break_the_table():
    assert format_markdown_table(["a", "b|c"], [["x\ny", "\x1b"]]).splitlines() == [
        r"| a    | b\|c |",
        r"| ---- | ---- |",
        r"| x\ny | \x1b |",
    ]
