"""Prints the softmax of its arguments, with nothing but stock nng and protobuf:

pip install pynng protobuf
protoc --python_out=. gpureduce.proto
PYTHONPATH=. python nng_client.py ipc:///run/gpureduce/socket 1 2 3
"""

import struct
import sys

import gpureduce_pb2 as gred
import pynng


def softmax(address, values):
    packing = struct.Struct(f"<{len(values)}f")
    x = gred.Tensor(dtype=gred.F32, shape=[len(values)], data=packing.pack(*values))

    # The job names no output, so the reply brings a row-major one of the input's type.
    job = gred.Job(op=gred.SOFTMAX, operands=[gred.Operand(role=gred.X, tensor=x)])

    # By default a REQ socket waits for ever, and drops a large reply unseen.
    with pynng.Req0(recv_timeout=10_000, recv_max_size=0) as socket:
        socket.dial(address, block=True)
        socket.send(gred.Request(job=job).SerializeToString())
        reply = gred.Reply.FromString(socket.recv())
    if reply.status != gred.OK:
        sys.exit(reply.message)
    return packing.unpack(reply.outputs[0].tensor.data)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(f"usage: {sys.argv[0]} ipc://SOCKET NUMBER...")
    try:
        print(*softmax(sys.argv[1], [float(word) for word in sys.argv[2:]]), sep="\n")
    except pynng.NNGException as error:
        sys.exit(f"{sys.argv[1]}: {error}")
