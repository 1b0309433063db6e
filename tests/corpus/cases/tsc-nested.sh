# shellcheck shell=bash
# status: 2
# intent: what type errors are there
# wanted: Cannot find module '@shop/money'
# wanted: report.ts(2
# wanted: Type 'string' is not assignable to type 'number'
for name in $(names 130); do echo "export { Money } from '@shop/money'" >"$name.ts"; done
printf 'const draft = { lines: [{ cents: "3" }] }\nexport const order: { lines: { cents: number }[] } = draft\n' >report.ts
tsc --noEmit --strict --lib es5 --typeRoots none ./*.ts
