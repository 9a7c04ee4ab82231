BEGIN { print "cost =", (${x} - 2) ^ 2 + (${n} - 4) ^ 2; print "reach =", ${x} + ${n} }
