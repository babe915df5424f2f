// Echoes WebSocket messages, on the listening socket whose descriptor is the argument.
const http = require("http");
const { WebSocketServer } = require("ws");

const server = http.createServer((request, response) => response.end("a page"));
new WebSocketServer({ server }).on("connection", (socket) => {
    socket.on("message", (data, binary) => socket.send(data, { binary }));
});
server.listen({ fd: Number(process.argv[2]) });
