# shellcheck shell=bash
# status: 1
# intent: what errors are there
# wanted: order_total.js
# wanted: 'totl' is not defined
# wanted: mailer_queue.js
# wanted: Parsing error
echo "export default [{ rules: { 'no-var': 'warn', eqeqeq: 'warn', 'no-undef': 'error' } }]" >eslint.config.mjs
for name in $(names 60); do printf 'var error = 1\nexport default error == 2\n' >"$name.js"; done
printf 'var a = 1\nexport default a + totl\n' >order_total.js
printf 'export function {\n' >mailer_queue.js
eslint -f json .
