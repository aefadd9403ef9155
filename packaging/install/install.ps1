<#
.SYNOPSIS
Installs a release of trit for one user, and adds it to the user's PATH.
.PARAMETER From
The address or folder of the release.
.PARAMETER Prefix
Where to install. The default is Programs\trit in the user's local application data.
.PARAMETER Uninstall
Removes trit. Downloaded models stay.
#>
param([string]$From, [string]$Prefix, [switch]$Uninstall)

# `irm ... | iex` runs this in the user's own session. The block keeps its settings out of that
# session, and it throws where a script would exit, which would close the window.
& {
    $ErrorActionPreference = 'Stop'
    $ProgressPreference = 'SilentlyContinue' # The bar slows Windows PowerShell's downloads many times over.

    # `make dist RELEASE_URL=...` writes here where the release is published.
    $release = ''

    if ($From) { $release = $From }
    if (-not $Prefix) { $Prefix = Join-Path $env:LOCALAPPDATA 'Programs\trit' }
    $Prefix = $ExecutionContext.SessionState.Path.GetUnresolvedProviderPathFromPSPath($Prefix).TrimEnd('\', '/')
    $bin = Join-Path $Prefix 'bin'
    $list = Join-Path $Prefix 'installed-files'

    function Get-ReleaseFile($name, $work) {
        $path = Join-Path $work $name
        try {
            if ($release -match '^https?://') {
                $reply = Invoke-WebRequest -UseBasicParsing -Uri "$($release.TrimEnd('/'))/$name"
                [IO.File]::WriteAllBytes($path, $reply.RawContentStream.ToArray())
            } else {
                Copy-Item -LiteralPath (Join-Path $release $name) -Destination $work
            }
        } catch {
            throw "Could not get $name from ${release}: $($_.Exception.Message)"
        }
        $path
    }

    # Returns the folder of the verified files.
    function Get-Tree($work) {
        $entry = Get-Content -LiteralPath (Get-ReleaseFile 'SHA256SUMS' $work) |
            Select-String '^([0-9a-f]{64}) [ *]((trit-[\w.+-]+-windows-x86_64)\.zip)$' | Select-Object -First 1
        if (-not $entry) { throw "The SHA256SUMS of $release lists no archive for Windows." }
        $null, $checksum, $name, $folder = $entry.Matches[0].Groups.Value
        $archive = Get-ReleaseFile $name $work
        if ((Get-FileHash -Algorithm SHA256 -LiteralPath $archive).Hash -ne $checksum) {
            throw "$name is damaged: its checksum is not the one in SHA256SUMS. Nothing was installed; try again."
        }
        Add-Type -AssemblyName System.IO.Compression.FileSystem
        [IO.Compression.ZipFile]::ExtractToDirectory($archive, $work)
        Join-Path $work $folder
    }

    # Removes what an earlier run installed, and nothing else that the folder holds.
    function Remove-InstalledFiles {
        if (-not (Test-Path -LiteralPath $list)) { return }
        $paths = Get-Content -LiteralPath $list -Encoding UTF8 | ForEach-Object { Join-Path $Prefix $_ }
        $files = @($paths | Where-Object { [IO.File]::Exists($_) })
        foreach ($file in $files -match '\.(exe|dll)$') {
            try { [IO.File]::OpenWrite($file).Close() } catch { throw "$file is in use. Stop trit, and try again." }
        }
        $files + $list | ForEach-Object { [IO.File]::Delete($_) }
        @($paths) + $Prefix | Sort-Object Length -Descending | ForEach-Object {
            if ([IO.Directory]::Exists($_) -and -not [IO.Directory]::GetFileSystemEntries($_)) {
                [IO.Directory]::Delete($_)
            }
        }
    }

    function Install-Files($tree) {
        $items = Get-ChildItem -LiteralPath $tree -Recurse -Force
        $names = $items | ForEach-Object { $_.FullName.Substring($tree.Length + 1) }
        $null = [IO.Directory]::CreateDirectory($Prefix)
        [IO.File]::WriteAllLines($list, [string[]]$names)
        foreach ($name in $names | Where-Object { [IO.File]::Exists((Join-Path $tree $_)) }) {
            $path = Join-Path $Prefix $name
            $null = [IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($path))
            [IO.File]::Copy((Join-Path $tree $name), $path, $true)
        }
    }

    # The registry is used directly, since .NET's own call would expand the %NAMES% of other entries.
    function Set-OnPath([bool]$wanted) {
        if ($env:OS -ne 'Windows_NT') { return }
        $own = @(if ($wanted) { $bin })
        $key = [Microsoft.Win32.Registry]::CurrentUser.CreateSubKey('Environment')
        $others = @($key.GetValue('Path', '', 'DoNotExpandEnvironmentNames') -split ';' -ne $bin -ne '')
        $key.SetValue('Path', ($others + $own) -join ';', 'ExpandString')
        $key.Close()
        [Environment]::SetEnvironmentVariable('TRIT_UNUSED', $null, 'User') # This tells Explorer to read it again.
        $env:Path = (@($env:Path -split ';' -ne $bin) + $own) -join ';'
    }

    if ($Uninstall) {
        if (-not (Test-Path -LiteralPath $list)) { throw "This script has installed nothing in $Prefix." }
        Remove-InstalledFiles
        Set-OnPath $false
        Write-Host "Removed trit from $Prefix. Downloaded models stay in .cache\huggingface in your home folder."
        return
    }

    # Without an address, the release is the folder that this script came in.
    if (-not $release) { $release = $PSScriptRoot }
    if (-not $release) { throw 'Say where the release is, with -From URL-OR-FOLDER.' }
    $work = [IO.Directory]::CreateDirectory((Join-Path ([IO.Path]::GetTempPath()) ([Guid]::NewGuid())))
    try {
        $tree = (Get-Item -LiteralPath (Get-Tree $work.FullName)).FullName
        Remove-InstalledFiles
        Install-Files $tree
    } finally {
        $work.Delete($true)
    }
    Set-OnPath $true
    Write-Host "Installed trit in $Prefix. To remove it, run this script with -Uninstall."
}
