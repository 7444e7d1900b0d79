<#
.SYNOPSIS
Installs, upgrades or removes Cryo Vault on Windows. See docs/guide/install.md.

.DESCRIPTION
This finds a Python and a source, and builds a new environment beside the one in use. The rest is done
from inside that environment, by cryo_daemon/machine/installer.py, which install.sh uses too.

.PARAMETER Version
The git tag to install; the v is optional. Default: the newest.
.PARAMETER Prefix
Where to install. Default: ~\.cryo-vault.
.PARAMETER Source
local: the checkout, or the wheel in dist\, beside this script. github (or git): the repository. Or a wheel,
a checkout or a git URL. auto, the default: local if there is one, else the repository.
.PARAMETER Repo
The repository. Default: $env:CRYO_REPO.
.PARAMETER Python
The Python to use, 3.11 or later. Default: $env:CRYO_PYTHON, else one on the Path.
.PARAMETER Semantic
Add search by meaning. Upgrades keep it.
.PARAMETER Force
Install even if this version is installed.
.PARAMETER NoPath
Leave the user's Path alone.
.PARAMETER Uninstall
Remove what was installed and set up. The archive stays.

.EXAMPLE
iwr -useb URL/install.ps1 | iex
.EXAMPLE
& ([scriptblock]::Create((iwr -useb URL/install.ps1))) -Version 0.4.0
#>
[CmdletBinding()]
param(
    [string]$Version,
    [string]$Prefix = (Join-Path $HOME '.cryo-vault'),
    [string]$Source = 'auto',
    [string]$Repo = $env:CRYO_REPO,
    [string]$Python = $env:CRYO_PYTHON,
    [switch]$Semantic,
    [switch]$Force,
    [switch]$NoPath,
    [switch]$Uninstall,
    [Alias('h')][switch]$Help
)

# Piped to iex, this runs in the user's own session: so it has a scope of its own, and never calls exit.
& {
    param($Script)

    # The git repository to install from when this script is not in a checkout. Whoever publishes the project
    # sets it here and in install.sh. The project is on no package index, and is never installed by name.
    $DefaultRepo = ''

    $ErrorActionPreference = 'Stop'
    $OnWindows = [Environment]::OSVersion.Platform -eq 'Win32NT'
    $Uv = Get-Command uv -CommandType Application -ErrorAction SilentlyContinue | Select-Object -First 1
    $Tag = if ($Version) { 'v' + ($Version -replace '^v') }
    if (-not $Repo) { $Repo = $DefaultRepo }

    # Windows PowerShell takes whatever a program writes to a redirected standard error for a failure.
    function Test-Run($Program, [string[]]$Arguments) {
        $ErrorActionPreference = 'Continue'
        & $Program @Arguments | Out-Host
        $LASTEXITCODE -eq 0
    }

    function Read-Output($Program, [string[]]$Arguments) {
        $ErrorActionPreference = 'Continue'
        if (Get-Command $Program -CommandType Application -ErrorAction SilentlyContinue) {
            try { $said = & $Program @Arguments 2>$null } catch { return }
            if ($LASTEXITCODE -eq 0) { $said }
        }
    }

    function Get-Absolute($Path) { $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Path) }
    function Read-Line($Path) { if (Test-Path -LiteralPath $Path) { [IO.File]::ReadAllText($Path).TrimEnd("`r", "`n") } }
    function Get-PythonOf($Folder) { Join-Path $Folder $(if ($OnWindows) { 'Scripts\python.exe' } else { 'bin/python' }) }
    function Test-Python($Program) { (Read-Output $Program '-c', 'import sys; print(sys.version_info >= (3, 11))') -eq 'True' }
    function Test-Checkout($Folder) { Test-Path -LiteralPath (Join-Path $Folder 'protocol/cryo_protocol/version.py') }

    function Test-Inside($Folder, [string[]]$Arguments) {
        Test-Run (Get-PythonOf $Folder) (@('-I', '-m', 'cryo_daemon.machine.installer') + $Arguments)
    }

    function Remove-Folder($Folder) {
        if ($Folder) { Remove-Item -LiteralPath $Folder -Recurse -Force -ErrorAction SilentlyContinue }
    }

    function Remove-IfEmpty($Folder) {
        if ((Test-Path -LiteralPath $Folder) -and -not (Get-ChildItem -LiteralPath $Folder -Force)) { Remove-Folder $Folder }
    }

    # Whether the pinned libraries have wheels for this Python. They have none for a 32-bit one.
    function Test-Wheels($Program) {
        $code = "import sys, sysconfig; print((3, 11) <= sys.version_info[:2] <= (3, 14) and sys.maxsize > 2**32 and sys.implementation.name == 'cpython' and not sysconfig.get_config_var('Py_GIL_DISABLED'))"
        (Read-Output $Program '-c', $code) -eq 'True'
    }

    # The Pythons to try, best first.
    function Find-Python {
        if ($Python) {
            if (-not (Test-Python $Python)) { throw "$Python is not Python 3.11 or later." }
            return $Python
        }
        $names = 'python', 'py', 'python3'
        foreach ($name in $names) { if (Test-Wheels $name) { return $name } }
        foreach ($flag in '-3.13', '-3.12', '-3.11', '-3.14') {
            $path = Read-Output py $flag, '-c', 'import sys; print(sys.executable)'
            if ($path -and (Test-Wheels $path)) { return $path }
        }
        # uv finds or fetches 3.13, unless a firewall stops it.
        $others = @(if ($Uv) { '3.13' }) + @($names | Where-Object { Test-Python $_ })
        if ($others) { return $others }
        throw 'Cryo Vault needs Python 3.11 or later, and none is on the Path. Install it (winget install Python.Python.3.13) or uv, or name one with -Python.'
    }

    # A source is a folder or a wheel, with its version and, where there is one, its commit.
    function Use-Checkout($Folder) {
        $null = (Read-Line (Join-Path $Folder 'protocol/cryo_protocol/version.py')) -match '(?m)^VERSION = "(.+)"'
        $found = 'v' + $Matches[1]
        $commit = if (Test-Path -LiteralPath (Join-Path $Folder '.git')) { Read-Output git '-C', $Folder, 'rev-parse', 'HEAD' }
        @{ Path = $Folder; Version = $found; Commit = $commit }
    }

    function Use-Wheel($File) {
        if (-not (Test-Path -LiteralPath $File)) { throw "There is no file $File." }
        if ((Split-Path -Leaf $File) -notmatch '^cryo_vault-([^-]+)-') { throw "$File is not a wheel of Cryo Vault." }
        @{ Path = $File; Version = 'v' + $Matches[1]; Wheel = $true }
    }

    function Use-Git($Url) {
        if (-not $Url) { throw 'There is no checkout here, and no repository is set. Pass -Repo URL or set CRYO_REPO.' }
        if (-not (Read-Output git '--version')) { throw 'Installing from a repository needs git.' }
        Write-Host 'Fetching the source...'
        if (-not (Test-Run git 'clone', '--quiet', '--', $Url, $Scratch)) { throw 'Cannot clone the repository.' }
        $tags = @(Read-Output git '-C', $Scratch, 'tag', '--list', '--sort=-version:refname')
        if ($Tag -and $tags -notcontains $Tag) { throw "The repository has no tag $Tag." }
        $chosen = if ($Tag) { $Tag } else { $tags -match '^v[0-9.]+$' | Select-Object -First 1 }
        if ($chosen -and -not (Test-Run git '-C', $Scratch, 'checkout', '--quiet', '--detach', "refs/tags/$chosen")) {
            throw "Cannot check out $chosen."
        }
        if (-not (Test-Checkout $Scratch)) { throw 'That is not Cryo Vault 0.3 or later.' }
        (Use-Checkout $Scratch) + @{ Tagged = $true }
    }

    function Use-Local {
        if (-not $Script -or (Read-Line $Script) -notmatch 'DefaultRepo') { return }
        $here = Split-Path -Parent $Script
        if (Test-Checkout $here) { return Use-Checkout $here }
        Get-ChildItem -LiteralPath (Join-Path $here 'dist') -Filter "cryo_vault-$($Tag -replace '^v' -replace '.$', '$0-')*.whl" -ErrorAction SilentlyContinue |
            Sort-Object LastWriteTime | Select-Object -Last 1 | ForEach-Object { Use-Wheel $_.FullName }
    }

    function Find-Source {
        $local = Use-Local
        if (-not $Repo -and $local.Commit) { $Repo = $local.Path }
        switch -Regex ($Source) {
            '^auto$' { if ($local -and (-not $Tag -or $Tag -eq $local.Version)) { return $local } else { return Use-Git $Repo } }
            '^local$' { if ($local) { return $local } else { throw 'There is no checkout, and no wheel in dist, beside this script.' } }
            '^(github|git)$' { return Use-Git $Repo }
            '://|@.+:' { return Use-Git ($Source -replace '^git\+') }
            '\.whl$' { return Use-Wheel (Get-Absolute $Source) }
        }
        $folder = Get-Absolute $Source
        if (Test-Checkout $folder) { return Use-Checkout $folder }
        if (Test-Path -LiteralPath (Join-Path $folder 'refs')) { return Use-Git $folder }
        throw "-Source takes auto, local, github, a wheel, a checkout or a git URL, not $Source."
    }

    function Add-Package([string[]]$Arguments) {
        $target = Get-PythonOf $New
        # The download can take minutes, so a person at a terminal is shown its progress.
        if ([Console]::IsOutputRedirected) { $Arguments = @('--quiet') + $Arguments }
        if ($Uv) {
            $flags = 'pip', 'install', '--compile-bytecode', '--reinstall-package', 'cryo-vault', '--python', $target
            return Test-Run $Uv ($flags + $Arguments)
        }
        Test-Run $target (@('-m', 'pip', 'install', '--disable-pip-version-check', '--no-user', '--compile') + $Arguments)
    }

    function Test-Environment($Interpreter) {
        if ($Uv) { Test-Run $Uv 'venv', '--quiet', '--no-project', '--python', $Interpreter, $New }
        else { Test-Run $Interpreter '-m', 'venv', $New }
    }

    # A library's newest version may have no wheel for this system, so compiling comes last.
    function Test-Build($Interpreters, $Origin, $Extra) {
        if (-not @($Interpreters).Where({ Test-Environment $_ }, 'First')) { return $false }
        # Paths are relative, because uv splits that of a constraints file at spaces.
        Push-Location -LiteralPath $(if ($Origin.Wheel) { Split-Path -Parent $Origin.Path } else { $Origin.Path })
        try {
            $package = if ($Origin.Wheel) { "./$(Split-Path -Leaf $Origin.Path)$Extra" } else { ".$Extra" }
            $wheels = @('--only-binary', ':all:'; if (-not $Origin.Wheel) { '--no-binary', 'cryo-vault' })
            if ($Origin.Wheel) { $added = Add-Package ($wheels + $package) }
            elseif (-not ($added = Add-Package ($wheels + '--constraint', 'packaging/constraints.txt', $package))) {
                Write-Host 'Trying again, without the pinned versions of the libraries...'
                $added = Add-Package ($wheels + $package)
            }
            if (-not $added) {
                Write-Host 'Trying again, compiling the libraries that have no wheel for this Python and system...'
                $added = Add-Package $package
            }
        } finally { Pop-Location }
        $added -and (Test-Inside $New 'check')
    }

    function Get-InUse { if ($name = Read-Line (Join-Path $Envs 'in-use')) { Join-Path $Envs $name } }

    function Install-Vault {
        $interpreters = Find-Python
        $origin = Find-Source
        if ($Tag -and -not $origin.Tagged -and $Tag -ne $origin.Version) { throw "$($origin.Path) is $($origin.Version), not $Tag." }
        $stamp = if ($old = Get-InUse) { Read-Line (Join-Path $old 'stamp') }
        $extra = if ($Semantic -or "$stamp".EndsWith('[semantic]')) { '[semantic]' }
        $wanted = "$($origin.Version) $($origin.Commit) $extra"
        if (-not $Force -and $stamp -eq $wanted -and (Read-Output (Join-Path $Root 'bin/cryo') '--version')) {
            Write-Host "Cryo Vault $($origin.Version.Substring(1)) is already installed in $Root. -Force installs it again."
            return
        }
        Write-Host "Installing Cryo Vault $($origin.Version.Substring(1)) and its libraries, which can take a few minutes..."
        if (-not (Test-Build $interpreters $origin $extra)) {
            throw "The installation failed$(if ($stamp) { ', and the version that you had is untouched' })."
        }
        [IO.File]::WriteAllText((Join-Path $New 'stamp'), "$wanted`n")
        if (-not (Test-Inside $New @('activate'; if ($NoPath) { '--no-path' }))) { throw 'The installation did not finish.' }
    }

    function Uninstall-Vault {
        if (-not ($old = Get-InUse)) {
            if (Test-Path -LiteralPath (Join-Path $Root '.version')) {
                throw "$Root holds Cryo Vault 0.2. Use its own installer, or install this version over it first."
            }
            Write-Host "Cryo Vault is not installed in $Root."
            return
        }
        if (-not (Test-Python (Get-PythonOf $old))) { throw 'The Python of this installation is gone. Install again, then uninstall.' }
        if (-not (Test-Inside $old 'uninstall')) { throw 'Cryo Vault is not uninstalled.' }
        Remove-Folder $Envs
        if (Test-Path -LiteralPath $Envs) { Write-Warning "Some files are in use. Close your AI clients, then delete $Envs." }
        Write-Host 'Cryo Vault is uninstalled. Your archive is untouched.'
    }

    if ($Help) {
        if ($Script) { Get-Help $Script -Detailed } else { Write-Host 'Options: -Version -Prefix -Source -Repo -Python -Semantic -Force -NoPath -Uninstall' }
        return
    }
    $Root = (Get-Absolute $Prefix).TrimEnd('/', '\')
    $Envs = Join-Path $Root 'cryo-envs'
    $New = Join-Path $Envs ([Guid]::NewGuid().ToString('N').Substring(0, 6))
    $Scratch = Join-Path ([IO.Path]::GetTempPath()) "cryo-$([Guid]::NewGuid().ToString('N'))"
    $Lock = Join-Path $Envs 'installing'
    if (Test-Path -LiteralPath $Lock) { throw "Another installer is running. If it is not, remove the folder $Lock." }
    $null = [IO.Directory]::CreateDirectory($Lock)
    try {
        if ($Uninstall) { Uninstall-Vault } else { Install-Vault }
    } finally {
        Remove-Folder $Scratch
        Remove-Folder $Lock
        if ((Get-InUse) -ne $New) { Remove-Folder $New }
        Remove-IfEmpty $Envs
        Remove-IfEmpty $Root
    }
} $PSCommandPath
