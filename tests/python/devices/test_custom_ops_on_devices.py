"""An op that is defined in Python gets and gives tensors on the caller's devices."""

import lamina


def test_its_kernel_sees_each_tensor_where_it_was(in_mode, here, there):
    seen = []

    @lamina.library.custom_op("tests::crossed", mutates_args=["b"])
    def crossed(a: lamina.Tensor, b: lamina.Tensor) -> lamina.Tensor:
        seen.append((a.device, b.device))
        return a.to(b.device) + b.add_(1)

    crossed.register_fake(lambda a, b: lamina.empty_like(b))
    a, b = lamina.ones(2, device=here), lamina.ones(2, device=there)
    result = in_mode(lambda a, b: crossed(a * 2, b))(a, b)
    assert seen == [(a.device, b.device)]
    assert (result.device, result.tolist(), b.tolist()) == (b.device, [4, 4], [2, 2])
