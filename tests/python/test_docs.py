"""The parts of the docs that are generated."""

from list_operators import PAGE, with_current_table


def test_the_page_of_operators_is_current():
    page = PAGE.read_text("utf-8")
    assert page == with_current_table(page), "run tools/list_operators.py"
