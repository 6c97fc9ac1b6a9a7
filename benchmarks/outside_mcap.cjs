// Reads a ride's segments with npm's @mcap/core, both by the index and from end to end with every CRC checked, and
// decodes each message with protobufjs from the schema in the file. Prints the number of messages of each topic.
const fs = require("node:fs");
const { McapIndexedReader, McapStreamReader } = require("@mcap/core");
const protobuf = require("protobufjs");
const { FileDescriptorSet } = require("protobufjs/ext/descriptor");

async function count(path, counts) {
  const bytes = fs.readFileSync(path);
  const readable = {
    size: async () => BigInt(bytes.length),
    read: async (offset, size) => bytes.subarray(Number(offset), Number(offset + size)),
  };
  const reader = await McapIndexedReader.Initialize({ readable });
  const types = new Map();
  for (const { id, name, data } of reader.schemasById.values()) {
    types.set(id, protobuf.Root.fromDescriptor(FileDescriptorSet.decode(data)).lookupType(name));
  }
  let indexed = 0;
  for await (const message of reader.readMessages({ validateCrcs: true })) {
    const { topic, schemaId } = reader.channelsById.get(message.channelId);
    types.get(schemaId).decode(message.data);
    counts[topic] = (counts[topic] ?? 0) + 1;
    indexed++;
  }
  const stream = new McapStreamReader({ validateCrcs: true });
  stream.append(bytes);
  let streamed = 0;
  for (let record; (record = stream.nextRecord()); ) streamed += record.type === "Message";
  if (!stream.done() || streamed !== indexed) throw new Error(`${path}: ${streamed} streamed, ${indexed} indexed`);
}

(async () => {
  const counts = {};
  for (const path of process.argv.slice(2)) await count(path, counts);
  console.log(JSON.stringify(counts));
})();
