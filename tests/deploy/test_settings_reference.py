import re

from scripts.settings_reference import PAGE, ROOT, render, variables


def test_the_page_is_what_the_code_says():
    assert PAGE.read_text() == render(), "run `make docs`"


def test_no_variable_that_the_product_names_is_left_out():
    folders = [ROOT / name for name in ("craterlog", "libs", "services")]
    texts = (file.read_text() for folder in folders for file in folder.rglob("*.py"))
    named = {name for text in texts for name in re.findall(r"CRATERLOG_\w*[A-Z]\b", text)}
    assert named - {variable.name for variable in variables()} == set()
