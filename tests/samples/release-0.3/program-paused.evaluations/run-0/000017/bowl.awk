BEGIN { print "cost =", (3.44e-08 - 2) ^ 2 + (4 - 4) ^ 2; print "reach =", 3.44e-08 + 4 }
