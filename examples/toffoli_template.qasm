// Six CX with a general one-qubit gate before and after each: enough for the Toffoli gate.
// The angles are placeholders, which `tnvm instantiate` frees.
OPENQASM 2.0;
include "qelib1.inc";
qreg q[3];
u3(0, 0, 0) q;
cx q[1], q[2];  u3(0, 0, 0) q[1];  u3(0, 0, 0) q[2];
cx q[0], q[2];  u3(0, 0, 0) q[0];  u3(0, 0, 0) q[2];
cx q[1], q[2];  u3(0, 0, 0) q[1];  u3(0, 0, 0) q[2];
cx q[0], q[2];  u3(0, 0, 0) q[0];  u3(0, 0, 0) q[2];
cx q[0], q[1];  u3(0, 0, 0) q[0];  u3(0, 0, 0) q[1];
cx q[0], q[1];  u3(0, 0, 0) q[0];  u3(0, 0, 0) q[1];
