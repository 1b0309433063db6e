# shellcheck shell=bash
# status: 0
# intent: is any job in trouble
# wanted: job-0412
# wanted: stuck
# wanted: job-0077
# wanted: 91544
sqlite3 -table :memory: "select printf('job-%04d', value) job, iif(value % 3, 'eu', 'us') region,
    iif(value = 412, 'stuck', iif(value % 5, 'done', 'queued')) state, iif(value = 77, 91544, 100 + value * 37 % 400) ms
    from generate_series(1, 500)"
