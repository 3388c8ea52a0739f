"""An OTLP/HTTP receiver on loopback, which keeps the spans that it is sent."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Received:
    def __init__(self, span, resource):
        self.trace, self.id, self.parent = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
        self.name, self.start, self.end = span.name, span.start_time_unix_nano, span.end_time_unix_nano
        self.attributes, self.resource = _values(span.attributes), _values(resource.attributes)
        self.failed = span.status.code == span.status.STATUS_CODE_ERROR


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        collector, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        collector.requests.append({"path": self.path, "headers": self.headers, "body": body})
        if collector.status is None:
            collector.stopping.wait()
        elif collector.status == 200:
            for batch in ExportTraceServiceRequest.FromString(body).resource_spans:
                collector.spans += [Received(span, batch.resource) for each in batch.scope_spans for span in each.spans]
        with suppress(OSError):
            self.send_response(collector.status or 503)
            self.send_header("content-length", "0")
            self.end_headers()

    def log_message(self, *args):
        pass


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.spans, self.stopping = [], [], threading.Event()
        self.status = 200
        """None holds every request unanswered."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.stopping.set()
        self.shutdown()
        self.server_close()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def outline(self):
        """Each span as the names from its root down to it, with `!` on a failure. Every parent must have come."""
        by_id = {span.id: span for span in self.spans}
        assert len(by_id) == len(self.spans), "a span was sent twice"

        def line(span):
            own = span.name + "!" * span.failed
            return f"{line(by_id[span.parent])} > {own}" if span.parent else own

        return sorted(map(line, self.spans))
