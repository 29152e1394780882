// Loaded by every Node in a sandbox with a network, so that fetch() goes through Squid.
// Before 22.21 it reads no proxy variable. Later it asks for a tunnel even to port 80, which Squid refuses.
"use strict";
const realFetch = globalThis.fetch;
const slot = Symbol.for("undici.globalDispatcher.1");

function throughProxy(Agent, proxy) {
  const exceptions = (process.env.NO_PROXY || "").split(",");
  const direct = new Agent();
  const tunnelled = new Agent({
    connect({ hostname, port }, done) {
      const path = `${hostname}:${port || 443}`;
      const request = require("http").request(proxy, {
        method: "CONNECT",
        path,
        headers: { host: path },
        agent: false,
      });
      request.on("error", done).end();
      request.on("connect", ({ statusCode }, socket) => {
        if (statusCode !== 200) {
          socket.destroy();
          return done(new Error(`the proxy answered ${statusCode} for ${path}`));
        }
        const name = require("net").isIP(hostname) ? { host: hostname } : { servername: hostname };
        const secure = require("tls").connect({ socket, ...name }, () => done(null, secure.off("error", done)));
        secure.once("error", done);
      });
    },
  });
  const dispatch = direct.dispatch.bind(direct);
  direct.dispatch = (options, handler) => {
    const url = new URL(options.origin);
    if (exceptions.includes(url.hostname)) return dispatch(options, handler);
    if (url.protocol === "https:") return tunnelled.dispatch(options, handler);
    const given = options.headers || {};
    const headers = Array.isArray(given) ? [...given, "host", url.host] : { ...given, host: url.host };
    return dispatch({ ...options, origin: proxy, path: url.origin + options.path, headers }, handler);
  };
  return direct;
}

let settled = false;
function settle() {
  settled = true;
  new Headers(); // loads the HTTP client, which fills the slot
  const Current = globalThis[slot]?.constructor;
  const proxy = process.env.HTTPS_PROXY;
  if (proxy && Current?.name === "Agent") globalThis[slot] = throughProxy(Current, proxy);
  if (Current?.name === "EnvHttpProxyAgent") globalThis[slot] = new Current({ proxyTunnel: false });
}

if (realFetch) {
  globalThis.fetch = function fetch(...given) {
    if (!settled) settle();
    return realFetch(...given);
  };
}
