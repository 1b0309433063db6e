# shellcheck shell=bash
# status: 3
# intent: which tests fail
# wanted: keeps the basket
# wanted: Timeout of 50ms
# wanted: "before all" hook
# wanted: ECONNREFUSED
# wanted: rounds down
# wanted: 10.5 !== 10
{
    echo "const assert = require('assert')"
    for name in $(names 200); do echo "describe('$name', () => it('fails with an error on bad input', () => console.log('TypeError: bad $name')))"; done
    echo "describe('cart', () => { it('keeps the basket', done => {}); it('rounds down', () => assert.strictEqual(10.5, 10)) })"
    echo "describe('db', () => { before(() => { throw new Error('connect ECONNREFUSED') }); it('reads', () => {}) })"
} >shop.js
mocha --timeout 50 shop.js
