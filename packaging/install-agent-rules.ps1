<#
.SYNOPSIS
`cryo rules`, under the name and with the flags that Cryo Vault 0.2 gave it.
#>
[CmdletBinding()]
param([switch]$Uninstall, [switch]$DryRun, [switch]$SkipClaude, [switch]$SkipAgents, [switch]$SkipCopilot)

$cryo = 'cryo', "$HOME/.cryo-vault/bin/cryo", "$PSScriptRoot/../.venv/bin/cryo" |
    ForEach-Object { Get-Command $_ -CommandType Application -ErrorAction SilentlyContinue } |
    Select-Object -First 1
if (-not $cryo) { throw 'cryo is not installed, or not on the PATH. Run install.ps1 first.' }

$flags = @(
    if ($Uninstall) { '--uninstall' }
    if ($DryRun) { '--dry-run' }
    if ($SkipClaude) { '--skip-claude' }
    if ($SkipAgents) { '--skip-agents' }
    if ($SkipCopilot) { '--skip-copilot' }
)
& $cryo rules @flags
if ($MyInvocation.MyCommand.Path) { exit $LASTEXITCODE }
