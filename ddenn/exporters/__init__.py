"""What the subjects share in writing a model as source files: the syntax of C99 and Verilog-2005, and the files."""
