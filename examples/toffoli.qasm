// The Toffoli gate: flips q[2] where q[0] and q[1] are both 1.
OPENQASM 2.0;
include "qelib1.inc";
qreg q[3];
ccx q[0], q[1], q[2];
