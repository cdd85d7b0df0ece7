"""Asks a daemon about logits in its shared memory, for the model test and the benchmark."""

import numpy as np

from service.wire import DTYPES, inline, job, pb, succeeded, view


class Logits:
    def __init__(self, client, array, dtype=pb.F32):
        self.client, self.rows = client, len(array)
        self.shared = client.share(array.nbytes)
        self.shared.floats.view(array.dtype)[:] = array.ravel()
        self.x = view(self.shared.handle, *array.shape, dtype=dtype)

    def outputs_of(self, request):
        tensors = (output.tensor for output in succeeded(self.client.ask(request)).outputs)
        return [np.frombuffer(one.data, DTYPES[one.dtype]).reshape(one.shape) for one in tensors]

    def topk(self, k, **options):
        indices = pb.Tensor(dtype=pb.I64, shape=[self.rows, k])
        request = job(pb.TOPK, self.x, indices=indices, k=k, out_dtype=pb.F32, **options)
        return self.outputs_of(request)

    def logprob(self, targets, **options):
        request = job(pb.LOGPROB, self.x, out_dtype=pb.F32, **options)
        request.job.operands.add(role=pb.TARGETS, tensor=inline(targets))
        return self.outputs_of(request)[0]

    def entropy(self, **options):
        return self.outputs_of(job(pb.ENTROPY, self.x, out_dtype=pb.F32, **options))[0]
