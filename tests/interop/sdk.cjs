// Sends a log record, a span and a metric with the JavaScript SDK's exporters.
//
//   node sdk.cjs http|proto|grpc ENDPOINT TEXT
const { diag, DiagConsoleLogger, DiagLogLevel } = require("@opentelemetry/api");
const { LoggerProvider, BatchLogRecordProcessor } = require("@opentelemetry/sdk-logs");
const { MeterProvider, PeriodicExportingMetricReader } = require("@opentelemetry/sdk-metrics");
const { TracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace");

diag.setLogger(new DiagConsoleLogger(), DiagLogLevel.WARN);
const [protocol, endpoint, text] = process.argv.slice(2);

function exporting(module, name, signal) {
  const Exporter = require(`@opentelemetry/exporter-${module}-otlp-${protocol}`)[name];
  const url = protocol === "grpc" ? endpoint : `${endpoint}/v1/${signal}`;
  return { exporter: new Exporter({ url, compression: "gzip" }) };
}

const logs = new LoggerProvider({
  processors: [new BatchLogRecordProcessor(exporting("logs", "OTLPLogExporter", "logs"))],
});
const traces = new TracerProvider({
  spanProcessors: [new BatchSpanProcessor(exporting("trace", "OTLPTraceExporter", "traces"))],
});
const metrics = new MeterProvider({
  readers: [new PeriodicExportingMetricReader(exporting("metrics", "OTLPMetricExporter", "metrics"))],
});

logs.getLogger("app").emit({ body: text });
traces.getTracer("app").startSpan(text).addEvent("step", { text }).end();
metrics.getMeter("app").createHistogram("latency").record(1.5, { text });
Promise.all([logs, traces, metrics].map((provider) => provider.shutdown()));
