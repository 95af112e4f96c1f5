// Calls `leasefs mcp` with an official TypeScript client: mcp_client.cjs MODE TOOL ARGUMENTS_JSON.
// MODE is `v1` for the first line of the SDK, or how the second negotiates: `legacy` or `auto`.

const [mode, name, json] = process.argv.slice(2);
const [{ Client }, { StdioClientTransport }] = (
  mode === "v1"
    ? ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"]
    : ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"]
).map(require);

async function main() {
  const options = mode === "v1" ? {} : { versionNegotiation: { mode } };
  const client = new Client({ name: "test", version: "1" }, options);
  const transport = new StdioClientTransport({ command: "leasefs", args: ["mcp"] });
  let protocol;
  if (mode === "v1") transport.setProtocolVersion = (version) => (protocol = version);
  await client.connect(transport);
  protocol ??= client.getNegotiatedProtocolVersion();
  const { tools } = await client.listTools();
  const result = await client.callTool({ name, arguments: JSON.parse(json) });
  console.log(JSON.stringify({ protocol, tools: tools.map((tool) => tool.name), result }));
  await client.close();
}

main();
