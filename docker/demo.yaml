# Laid over compose.yaml by demo.sh: a web server with two names, of which the demo allows one.
services:
  site:
    image: ${POSTERN_BASE}
    init: true
    user: "1000:1000"
    command:
      - node
      - -e
      - http.createServer((request, reply) => reply.end("hello from " + request.headers.host + "\n")).listen(8080)
    healthcheck:
      test: [CMD, curl, --silent, --noproxy, "*", "http://127.0.0.1:8080"]
      interval: 1s
    networks:
      default:
        aliases: [allowed.test, refused.test]
