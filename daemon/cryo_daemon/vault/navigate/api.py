"""The operations of this folder that front ends may call."""

from cryo_daemon.vault.navigate import size_budget
from cryo_daemon.vault.navigate.drill import drill_into
from cryo_daemon.vault.navigate.overview import overview_of
from cryo_daemon.vault.navigate.resume import resume_target
from cryo_daemon.vault.navigate.size_budget import Shape, periods
