// Package simulation holds only tests. They run the real gateway between made-up clients and servers,
// on the network and clock of testkit/sim, and check what must hold whatever goes wrong.
//
// A seed decides a whole run. FULLBORE_SEED=7 repeats one and prints what happened in it, and
// FULLBORE_SEEDS=10000 runs so many.
//
// To add a protocol, give it a client in clientKinds and a server in world.addServer. Both report to
// the same ledger of calls, which knows nothing of HTTP. To add a policy or a backend, draw it in
// routes_test.go, and check its effect in checkRequest or checkPolicyHeaders there.
package simulation
