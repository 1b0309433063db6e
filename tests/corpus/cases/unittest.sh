# shellcheck shell=bash
# status: 1
# intent: which tests fail
# wanted: test_sorted_names
# wanted: ['ann', 'bo', 'cy'] != ['ann', 'cy', 'bo']
# wanted: test_settings
# wanted: Expecting property name
{
    printf 'import json, logging, unittest\nclass Shop(unittest.TestCase):\n'
    for name in $(names 200); do
        printf '    def test_%s(self):\n        logging.error("could not reach the %s service")\n' "$name" "${name%_*}"
    done
    printf '    def test_sorted_names(self):\n        self.assertEqual(["ann", "bo", "cy"], ["ann", "cy", "bo"])\n'
    printf '    def test_settings(self):\n        json.loads("{debug: 1}")\n'
} >test_shop.py
python3 -B -m unittest -v
