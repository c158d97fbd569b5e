// node predict_with_tfjs.js <url of model.json> ..., with the rows beside each in rows.json.
const tf = require("@tensorflow/tfjs");

async function main() {
  const outputs = [];
  for (const address of process.argv.slice(2)) {
    const model = await tf.loadLayersModel(address);
    const rows = await (await fetch(new URL("rows.json", address))).json();
    outputs.push(model.predict(tf.tensor2d(rows)).arraySync());
  }
  console.log(JSON.stringify(outputs));
}

main();
