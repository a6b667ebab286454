// Carries a stack's ports between TCP and the watcher's sockets. STACK_PORTS has pairs: where to listen, where to dial.
const { rmSync } = require("node:fs");
const { connect, createServer } = require("node:net");

const HOW = { allowHalfOpen: true, noDelay: true };

for (const [from, to] of JSON.parse(process.env.STACK_PORTS)) {
  if (from.path) rmSync(from.path, { force: true });
  createServer(HOW, (client) => {
    const server = connect({ ...to, ...HOW });
    client.on("error", () => server.destroy()).pipe(server);
    server.on("error", () => client.destroy()).pipe(client);
    server.on("error", ({ code, syscall }) => {
      if (!to.host || syscall === "read" || syscall === "write") return;
      console.error(`postern: a forwarded port could not reach ${to.host}:${to.port} (${code}): check that it runs`);
    });
  }).listen({ ...from, writableAll: true });
}
