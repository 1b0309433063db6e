# shellcheck shell=bash
# status: 255
# intent: why did the import stop
# wanted: must be of type int, string given
# wanted: import.php(6)
cat >import.php <<'END'
<?php declare(strict_types=1);
function cents(int $amount): int { return $amount * 100; }
foreach (range(1, 160) as $row) {
    $order = ["amount" => $row == 150 ? "n/a" : $row];
    echo "row $row: ", $order["note"], "\n";
    cents($order["amount"]);
}
END
php -d display_errors=1 -d log_errors=0 import.php
