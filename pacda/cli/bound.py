"""`pacda bound`."""

import json
from typing import Any

import click

from pacda.cli import options


class _Count(click.ParamType):
    """A whole number ≥ 1, which may be written 1e6."""

    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = click.FLOAT.convert(value, param, ctx)
        if not number.is_integer() or number < 1:
            self.fail(f"{value} is not a whole number ≥ 1", param, ctx)
        return int(number)


@click.command()
@click.option("--n", type=_Count(), required=True, help="The number of labelled (source) examples.")
@click.option("--risk", type=float, required=True, help="The Gibbs risk on them.")
@click.option("--kl", type=float, required=True, help="KL(posterior ‖ prior).")
@click.option("--disagreement", type=float, help="The disagreement on them.")
@click.option("--delta", type=float, default=0.05, show_default=True, help="The chance that a bound may fail.")
@click.option("--c", type=float, help="Catoni's constant.  [default: the best of 12, at δ/12]")
@click.option("--lambda", "lambda_", type=float, help="Alquier's constant.  [default: the best of 12, at δ/12]")
@click.option("--n-unlabelled", type=_Count(), help="Further examples of the same domain, unlabelled.")
@click.option("--pooled-disagreement", type=float, help="The disagreement on labelled and unlabelled ones together.")
@click.option("--n-target", type=_Count(), help="The number of unlabelled target examples.")
@click.option("--target-disagreement", type=float, help="The disagreement on them.")
@click.option("--beta", type=float, help="The β_q to assume.")
@click.option("--q", type=float, help="The order of β_q.  [default: inf]")
@click.option("--eta", type=float, help="The η to assume with --beta.  [default: 0]")
@click.option("--lambda-rho", type=float, help="The λ_ρ to assume.")
@options.text_or_json
def bound(n: int, risk: float, kl: float, delta: float, style: str, **given: Any) -> None:
    """Compute every bound that applies to the given figures."""
    _check_companions({name for name, value in given.items() if value is not None})
    from pacda.bounds.calculator import all_bounds, describe_bounds

    bounds = all_bounds(risk, n, kl, delta, **given)
    conditions = ["the examples are i.i.d.", "the prior was fixed without them"]
    if style == "text":
        click.echo(describe_bounds(bounds, delta, conditions))
        return
    content = {
        "delta": delta,
        "bounds": {name: each.value for name, each in bounds.items()},
        "of": {name: each.of for name, each in bounds.items()},
        "conditions": conditions,
        "assumes": {name: each.assumes for name, each in bounds.items() if each.assumes},
    }
    click.echo(json.dumps(content, indent=1))


_NEEDS = {
    "pooled_disagreement": ["n_unlabelled"],
    "n_target": ["target_disagreement", "disagreement"],
    "target_disagreement": ["n_target"],
    "beta": ["n_target"],
    "lambda_rho": ["n_target"],
    "q": ["beta"],
    "eta": ["beta"],
}


def _check_companions(given: set[str]) -> None:
    """An option that would be silently unused is a mistake."""
    for name, needed in _NEEDS.items():
        if name in given and (missing := [other for other in needed if other not in given]):
            raise click.UsageError(f"--{name} needs --{' and --'.join(missing)}".replace("_", "-"))
    if "n_target" in given and not given & {"beta", "lambda_rho"}:
        raise click.UsageError("a bound on the target rests on an assumption: give --beta or --lambda-rho")
