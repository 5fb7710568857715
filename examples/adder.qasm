// Adds the 2-bit number a to b, and flips `carry` if the sum overflows. `spare` is left as it was.
OPENQASM 2.0;
include "qelib1.inc";
gate majority c, s, t { cx t, s; cx t, c; ccx c, s, t; }
gate unmajority c, s, t { ccx c, s, t; cx t, c; cx c, s; }
qreg spare[1];
qreg a[2];
qreg b[2];
qreg carry[1];
majority spare[0], b[0], a[0];
majority a[0], b[1], a[1];
cx a[1], carry[0];
unmajority a[0], b[1], a[1];
unmajority spare[0], b[0], a[0];
