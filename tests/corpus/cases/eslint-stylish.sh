# shellcheck shell=bash
# status: 1
# intent: which files have errors
# wanted: order_total.js
# wanted: 'totl' is not defined
# wanted: mailer_queue.js
# wanted: Unreachable code
echo "export default [{ rules: { 'no-var': 'warn', eqeqeq: 'warn', 'no-undef': 'error', 'no-unreachable': 'error' } }]" >eslint.config.mjs
for name in $(names 110); do printf 'var error = 1\nexport default error == 2\n' >"$name.js"; done
printf 'var a = 1\nvar b = 2\nexport default a + b + totl\n' >order_total.js
printf 'export function send() {\n  return 1\n  send()\n}\n' >mailer_queue.js
eslint .
