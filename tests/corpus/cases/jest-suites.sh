# shellcheck shell=bash
# status: 1
# intent: which tests fail
# wanted: applies the voucher
# wanted: "total": 85
# wanted: "total": 90
# wanted: Cannot find module './currency'
# wanted: exchange.test.js
echo '{}' >package.json
for name in $(names 12); do
    echo "test.each([1, 2, 3])('$name handles failure %i', n => { console.error('Error: request ' + n + ' failed') })" >"$name.test.js"
done
echo "describe('checkout', () => test('applies the voucher', () =>
    expect({ id: 1, items: ['a', 'b'], total: 90 }).toEqual({ id: 1, items: ['a', 'b'], total: 85 })))" >checkout.test.js
echo "require('./currency')" >exchange.test.js
jest --runInBand --verbose --no-cache
