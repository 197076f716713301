// An OAuth2 server from oidc-provider, and at /in a receiver that takes only its live tokens.

import { createServer } from "node:http";
import Provider from "oidc-provider";

const { PORT, CLIENT_SECRET } = process.env;

/** @type {(id: string, method: "client_secret_basic" | "client_secret_post") => import("oidc-provider").ClientMetadata} */
const client = (id, method) => ({
  client_id: id,
  client_secret: CLIENT_SECRET,
  token_endpoint_auth_method: method,
  grant_types: ["client_credentials"],
  redirect_uris: [],
  response_types: [],
});

const provider = new Provider(`http://localhost:${PORT}`, {
  clients: [client("basic", "client_secret_basic"), client("post", "client_secret_post")],
  features: { clientCredentials: { enabled: true } },
  scopes: ["orders:write"],
});
const authorize = provider.callback();

createServer(async (request, response) => {
  if (request.url !== "/in") return authorize(request, response);
  const token = await provider.ClientCredentials.find(request.headers.authorization?.replace("Bearer ", "") ?? "");
  response.writeHead(token ? 200 : 401).end(`${token?.clientId} may ${token?.scope}`);
}).listen(Number(PORT), "127.0.0.1");
