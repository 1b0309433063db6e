# shellcheck shell=bash
# status: 1
# intent: what are the distinct failures
# wanted: KeyError: 'DATABASE_URL'
# wanted: test_discount
# wanted: {'total': 90} != {'total': 85}
# wanted: ZeroDivisionError
# wanted: pricing.py:2
printf 'def average(prices):\n    return sum(prices) / len(prices)\n' >pricing.py
cat >test_shop.py <<'END'
import os
import pytest
from pricing import average

@pytest.fixture
def database():
    return os.environ["DATABASE_URL"]

def test_discount():
    assert {"items": 2, "total": 90} == {"items": 2, "total": 85}

def test_empty_cart():
    assert average([]) == 0
END
for name in $(names 30); do printf 'def test_%s(database):\n    assert database\n' "$name"; done >>test_shop.py
pytest -p no:cacheprovider
