# shellcheck shell=bash
# status: 1
# intent: which call does not compile
# wanted: report.cpp:7
# wanted: operator<
cat >report.cpp <<'END'
#include <algorithm>
#include <set>
#include <vector>
struct Order { int id; };
int main() {
    std::vector<Order> orders{{2}, {1}};
    std::sort(orders.begin(), orders.end());
}
END
g++ -fsyntax-only report.cpp
