BEGIN { print "cost =", (4.72e-08 - 2) ^ 2 + (4 - 4) ^ 2; print "reach =", 4.72e-08 + 4 }
