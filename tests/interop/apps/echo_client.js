// Sends messages to the URL in the argument, and prints whether each came back and how the socket closed.
const { randomBytes } = require("crypto");
const { once } = require("events");
const WebSocket = require("ws");

(async () => {
    const socket = new WebSocket(process.argv[2]);
    await once(socket, "open");
    for (const size of [1, 200, 3000000]) {
        const sent = randomBytes(size);
        socket.send(sent);
        const [echo] = await once(socket, "message");
        console.log(sent.equals(echo));
    }
    socket.close(1000);
    const [code] = await once(socket, "close");
    console.log(code);
})();
