// Runs model.onnx on the columns in rows.json, and prints its outputs. Null is a missing number.
const fs = require("fs");
const ort = require("onnxruntime-web");

async function main() {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync("model.onnx"));
  const columns = JSON.parse(fs.readFileSync("rows.json"));
  const tensor = (cells) =>
    typeof cells[0] === "string"
      ? new ort.Tensor("string", cells)
      : new ort.Tensor("float64", cells.map((cell) => cell ?? NaN));
  const inputs = session.inputNames.map((name) => [name, tensor(columns[name])]);
  const outputs = await session.run(Object.fromEntries(inputs));
  console.log(JSON.stringify([...outputs[session.outputNames[0]].data]));
}

main();
