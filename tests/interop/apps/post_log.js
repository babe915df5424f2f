// Names its kind in a field, after writing the target of each POST to the file that POST_LOG names.
const fs = require("fs");

require("http").createServer((request, response) => {
    if (request.method === "POST")
        fs.appendFileSync(process.env.POST_LOG, request.url + "\n");
    request.resume().on("end", () => response.writeHead(200, {"Content-Length": 0, "X-Kind": "node"}).end());
}).listen(Number(process.argv[2]), "127.0.0.1");
