// Node loads this first under --intercept. Its fetch and https.request ignore HTTPS_PROXY, so calls to
// captured hosts are sent straight to memtoll's proxy.
"use strict";

const http = require("node:http");
const https = require("node:https");
const { syncBuiltinESMExports } = require("node:module");
const { urlToHttpOptions } = require("node:url");

const { proxy, prefix, hosts } = JSON.parse(process.env.MEMTOLL_INTERCEPT || '{"hosts": []}');

function isCaptured(url) {
  const port = url.port || (url.protocol === "https:" ? 443 : 80);
  return hosts.includes(url.hostname) || hosts.includes(`${url.hostname}:${port}`);
}

function parse(text) {
  try {
    return new URL(text);
  } catch {
    return null; // Node's own function will refuse it in its own words
  }
}

const plainFetch = globalThis.fetch;
if (plainFetch) {
  globalThis.fetch = async function fetch(input, init) {
    const url = parse(input?.url ?? input);
    if (!url || !isCaptured(url)) return plainFetch(input, init);
    const request = new Request(input, init);
    request.headers.set("X-Memtoll-Host", url.origin);
    return plainFetch(proxy + prefix + url.pathname + url.search, {
      method: request.method,
      headers: request.headers,
      body: request.body && (await request.arrayBuffer()),
      signal: request.signal,
      redirect: request.redirect,
    });
  };
}

for (const name of ["request", "get"]) {
  const plain = https[name];
  https[name] = function (...given) {
    const options = {};
    for (const part of given) {
      const url = typeof part === "string" || part instanceof URL ? parse(part) : null;
      if (url || typeof part === "object") Object.assign(options, url ? urlToHttpOptions(url) : part);
    }
    const meant = parse(`https://${options.hostname || options.host}${options.port ? `:${options.port}` : ""}`);
    if (!meant || !isCaptured(meant)) return plain.apply(this, given);
    const headers = Object.entries(options.headers || {}).filter(([key]) => key.toLowerCase() !== "host");
    const { method, auth, signal, timeout } = options;
    return http[name](
      proxy + prefix + (options.path || "/"),
      { method, auth, signal, timeout, headers: { ...Object.fromEntries(headers), "X-Memtoll-Host": meant.origin } },
      given.find((part) => typeof part === "function"),
    );
  };
}
syncBuiltinESMExports();
