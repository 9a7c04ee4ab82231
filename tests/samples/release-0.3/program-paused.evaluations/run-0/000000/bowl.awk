BEGIN { print "cost =", (0.0 - 2) ^ 2 + (4 - 4) ^ 2; print "reach =", 0.0 + 4 }
