from fixtures import write_program

TEXTS = """
nan
fault root train
overflow or inf or nonfinite kind activation,input
absmax > 65504 on encoder/** op MatMul,Add
zeros >= 99% and step > 1 op Relu root train
change < 1e-7 kind parameter
not (min < -1 or max >= 2.5e3) and within(-1, 1) < 50% for 2 steps on "w*"
mean != 0 and std == 1 or absmean <= rms and range > 0 and run = 0 and iteration > 0 kind gradient
encoder/*/Mat?ul
[0, :2, ::-1]
..., -1
"""


def seeds(folder):
    write_program(folder)
    return TEXTS.strip().encode().splitlines()
