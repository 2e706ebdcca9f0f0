// @ts-check
// A Node server that spends 10 ms of CPU on each request: node burn.js PORT
const http = require("node:http");

/** @type {http.RequestListener} */
function burn(_request, response) {
  const until = performance.now() + 10;
  while (performance.now() < until);
  response.end("done\n");
}

http.createServer(burn).listen(Number(process.argv[2]), "127.0.0.1");
