"""Clients that share no code with graphstep: all that they know of the API comes from reflection."""

from contextlib import ExitStack

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from harness import PATIENCE_S, TOKEN
from websockets.sync.client import connect

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


def failure(call, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        list(result) if hasattr(result := call(**fields), "__next__") else None
    return caught.value.code().name


class Bearer(
    grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor, grpc.StreamStreamClientInterceptor
):
    def __init__(self, token):
        self.token = token

    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details._replace(metadata=[("authorization", f"Bearer {self.token}")]), request)

    intercept_unary_stream = intercept_stream_stream = intercept_unary_unary


class Api:
    """api.AddWatch(text="nan") calls that method over gRPC."""

    def __init__(self, address, token=TOKEN):
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.http2.bdp_probe", 0),
            ("grpc.use_local_subchannel_pool", 1),
        ]
        self.anonymous = grpc.insecure_channel(address, options)
        self.channel = grpc.intercept_channel(self.anonymous, Bearer(token))
        self.reflection = ProtoReflectionDescriptorDatabase(self.channel)
        self.pool = descriptor_pool.DescriptorPool(self.reflection)
        self.methods = self.pool.FindServiceByName("graphstep.v1.Debugger").methods_by_name

    def message(self, name):
        return message_factory.GetMessageClass(self.pool.FindMessageTypeByName(f"graphstep.v1.{name}"))

    def types(self, method):
        return self.message(self.methods[method].input_type.name), self.message(
            self.methods[method].output_type.name
        )

    def __getattr__(self, method):
        request, response = self.types(method)
        make = (
            self.channel.unary_stream if self.methods[method].server_streaming else self.channel.unary_unary
        )
        call = make(f"/graphstep.v1.Debugger/{method}", request.SerializeToString, response.FromString)
        return lambda **fields: call(request(**fields), timeout=PATIENCE_S)


class Socket:
    """The websocket, frame by frame."""

    def __init__(self, api, address, token=TOKEN, **options):
        self.api = api
        self.stack = ExitStack()
        url = f"{'wss' if 'ssl' in options else 'ws'}://{address}/ws"
        opening = connect(url, max_size=None, proxy=None, close_timeout=0.1, **options)
        self.connection = self.stack.enter_context(opening)
        self.send(token=token)
        self.greeting = self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stack.close()

    def send(self, **fields):
        self.connection.send(self.api.message("ClientFrame")(**fields).SerializeToString())

    def receive(self):
        return self.api.message("ServerFrame").FromString(self.connection.recv(PATIENCE_S))

    def open(self, call, method, **fields):
        self.send(call=call, method=method, request=self.api.types(method)[0](**fields).SerializeToString())

    def call(self, call, method, **fields):
        """The call's responses and its last frame. Frames of other calls are dropped."""
        self.open(call, method, **fields)
        responses = []
        while (frame := self.receive()).call != call or not frame.done:
            if frame.call == call:
                responses.append(self.api.types(method)[1].FromString(frame.response))
        return responses, frame
