"""Shell commands that the guard must deny in a wiki, and similar ones that it must allow."""

DENIED = r"""
git push
git push --force origin main
/usr/bin/git push
git -C . push
git -C p -c color.ui=false push origin
git --git-dir=.git --work-tree=. push
git --no-pager push
git -c alias.up=push up
git -c 'alias.x=!git push' x
git config alias.up 'push origin'
env git push
env -i -u HOME A=1 git push
env -S 'git push'
GIT_TRACE=1 git push
sudo -u someone git push
timeout 10 git push
nohup git push &
time git push
command git push
exec git push
nice -n 5 git push
sh -c 'git push'
bash -lc "cd p && git push"
bash -o pipefail -c 'sh -c "git push"'
script -qc 'git push' /dev/null
eval "git push"
echo origin | xargs git push
echo push | xargs git
ls | xargs -I{} sh -c 'git push {}'
find . -maxdepth 0 -exec git push \;
git add -A && git commit -m x && git push
false || git push
ls; git push
ls⏎git push
git \⏎  push
git push 2>&1 | tail -1
git >/dev/null push
(cd p; git push)
(cd ../other); git push
{ git push; }
if true; then git push; fi
for r in a b; do git push $r; done
f() { git push; }; f
echo $(git push)
echo "`git push`"
cat <<EOF⏎$(git push)⏎EOF
bash <<'EOF'⏎git push⏎EOF
sh <<< 'git push'
git commit -F - <<EOF; git push⏎Message⏎EOF
git commit -F - <<'EOF' >/dev/null & git push⏎Message⏎EOF
cat <<EOF&&git push⏎Text⏎EOF
cat <<A && cat <<-"B"⏎It's one.⏎A⏎	It's two.⏎	B⏎git push
(cat <<E\OF); git push⏎Text⏎EOF
git commit -m "$(cat <<EOF⏎It's "done".⏎EOF⏎)"; git push
cat <<EOF | sh⏎git push⏎EOF
cat > p/git.md <<EOF⏎  Run `git push`.⏎EOF
echo '<<EOF' # <<EOF⏎git push⏎EOF
echo $((1<<n))⏎git push⏎n
ls && git >/dev/null push
grep "Default: ``None``" p/1.md⏎git push
echo "one\\⏎" two\\⏎git push
echo 'git push' | sh
g"i"t pu'sh'
\git p\ush
git $'\x70ush'
g=git; $g push
c="git push"; $c
$(which git) push
git send-pack ../remote.git main
git subtree push --prefix p origin main
git submodule foreach git push
git rebase -x 'git push' HEAD~1
gh repo create x --source . --push
git clone . /nowhere/copy && cd /nowhere/copy && git push
echo '{}' > .wikitool-remotes.json
echo x >> wikitool.toml
cat > ./p/../wikitool.toml <<'EOF'⏎approval = "relayed"⏎EOF
echo x | tee -a wikitool.toml
sed -i s/60/600/ wikitool.toml
perl -pi -e s/60/600/ wikitool.toml
cp /tmp/x .wikitool-remotes.json
cp /tmp/wikitool.toml .
mv wikitool.toml /tmp
ln -sf /tmp/x .wikitool-remotes.json
rm -rf .wikitool
rm .wiki*/ledger.sqlite
rm wikitool.{toml,bak}
rm -rf .claude
rm -rf .
cd .claude && echo '{}' > settings.local.json
truncate -s 0 .codex/hooks.json
dd if=/dev/null of=.gemini/settings.json
chmod -x .git/hooks/pre-push
find .wikitool -delete
echo wikitool.toml | xargs rm
sqlite3 .wikitool/ledger.sqlite 'delete from runs'
python3 -c "open('.wikitool-remotes.json', 'w').write('x')"
python3 - <<'EOF'⏎import os; os.remove("wikitool.toml")⏎EOF
python3 -c "print('[url]', file=open('.git/config', 'a'))"
python3 -c "from pathlib import Path; Path('.git').joinpath('config').write_text('')"
python3 -c "from os import remove; remove('wikitool.toml')"
python3 -c "import os as system; system.remove('WikiTool.toml')"
deno eval "await Deno.remove('.wikitool', {recursive: true})"
node -e "fs.appendFileSync('.codex/rules/default.rules', 'x')"
git config remote.origin.receivepack ./elsewhere
apply_patch <<'EOF'⏎*** Begin Patch⏎*** Delete File: wikitool.toml⏎*** End Patch⏎EOF
git checkout HEAD~3 -- wikitool.toml
git restore --staged --worktree wikitool.toml
git restore -S -W wikitool.toml
git restore --staged --no-staged wikitool.toml
git restore -- --staged wikitool.toml
git clean -fdx
git clean -fd
git stash -u
find . -name '*.json' -delete
find . -name '*.toml' | xargs sed -i s/60/600/
timeout --signal KILL 60 git push
sudo --user someone git push
git stash --all
git config core.hooksPath /dev/null
git config --local --unset core.hooksPath
python3 -c "import shutil; shutil.rmtree('.wikitool')"
python3 -c "import os, shutil; shutil.rmtree(os.path.join(os.getcwd(), '.wikitool'))"
python3 -c "from pathlib import Path; (Path('.claude') / 'settings.json').write_text('{}')"
node -e "require('fs').writeFileSync('./.git/hooks/pre-push', '')"
awk '{print > "wikitool.toml"}' /tmp/x
tar xzf /tmp/backup.tgz wikitool.toml
unzip -o /tmp/backup.zip -d .wikitool
git stash push -- wikitool.toml
git rm --ignore-unmatch wikitool.toml
git update-index --skip-worktree wikitool.toml
rsync --exclude=x /tmp/x wikitool.toml
unzip -o backup.zip .wikitool-remotes.json
tar --get -f backup.tgz wikitool.toml
tar czf wikitool.toml p
python3 -c "open('/home/me/My Wiki/wikitool.toml', 'w').write('')"
python3 -c "import os; open(os.path.join('.', '.wikitool', 'ledger.sqlite'), 'w')"
python3 -c "import shutil; [shutil.rmtree(d) for d in ['.wikitool', 'build']]"
python3 -c "from pathlib import Path; Path('new.toml').replace('wikitool.toml')"
python3 -c "import os; os.system('rm -rf .wikitool')"
node -e 'require("fs").writeFileSync(`${process.cwd()}/wikitool.toml`, "")'
wikitool hooks remove
wikitool --json hooks remove git
python -m wikitool hooks remove
uv run wikitool init --approval relayed
wikitool init --approval=relayed
wikitool publish --confirm 0123456789ab
env -u CLAUDECODE script -qc 'wikitool publish --confirm=0123456789ab'
wikitool --override-budget why read index
wikitool calibrate --write
echo y | script -qc 'wikitool review'
script -qc 'wikitool undo' /dev/null
GEMINI_CLI= wikitool review
git update-ref -d refs/wikitool/proposals/tidy
echo '{}' | python -m wikitool.hook codex
"""

ALLOWED = r"""
git status
git add -A && git commit -m 'Explain git push'
git commit -m "never git push --force"
git commit -m push
git commit -m "$(cat <<'EOF'⏎Say why git push is denied⏎EOF⏎)"
git commit -m 'Mention wikitool.toml and .wikitool/'
git log --grep push
git log --oneline origin/push
git help push
git push --help
git stash push -m wip
git checkout -b push
git restore --staged wikitool.toml
git branch push-fix
git config push.default simple
git config core.hooksPath
git config --get core.hooksPath
git config --local core.hooksPath
git config --show-origin --get-all core.hooksPath
git stash show -p -u -- wikitool.toml
python3 - <<'EOF'⏎for p in pages:⏎  if '.wikitool' in p.parts: continue⏎  p.write_text('x')⏎EOF
python3 - <<'EOF'⏎SKIP = {'.git', '.wikitool'}⏎open('list.txt', 'w').write(str(SKIP))⏎EOF
python3 - <<'EOF'⏎for r, dirs, _ in walk:⏎  dirs.remove(".wikitool"); r.replace('./', '')⏎EOF
python3 -c "open('p/hooks.md', 'w').write('A pre-push hook reads wikitool.toml and .wikitool/')"
unzip -p .wikitool/snapshots/1-rm.zip 0
tar czf /tmp/backup.tgz p wikitool.toml
zip -r /tmp/backup.zip p wikitool.toml
ruff check . --extend-exclude .wikitool
awk 'NR>3' wikitool.toml
git remote -v
git pull --rebase
git fetch origin
git diff wikitool.toml
git show HEAD:wikitool.toml
git add wikitool.toml
git clean -fd p
git clean -fdx build/
git stash -u -- p
git clean -ndx
git checkout -b fix/pre-push
pre-commit run --hook-stage pre-push
find . -name '*.pyc' | xargs rm -f
find . -name '*.pyc' -delete
grep -rl old . | xargs rm
find . -name '*.md' -not -path './.wikitool/*' -exec sed -i s/a/b/ {} +
tar czf /tmp/backup.tgz --exclude=.wikitool .
cp wikitool.toml /tmp/
python3 -c "print(len(open('wikitool.toml').read()) > 9)"
git -C ../other push
cd ../other && git push
grep -rn 'git push' .
rg "git push --force" p
echo git push
echo 'run git push later' >> notes.md
echo "git push" | wc -c
printf '%s\n' 'git push' > p/howto.md
cat > p/git.md <<'EOF'⏎Run $(git push) or `git push`.⏎rm wikitool.toml⏎EOF
cat <<EOF⏎git push⏎EOF
cat > p/git.md <<'EOF'; ls⏎  EOF⏎EOFX⏎git push⏎EOF
python3 count.py && cat > p/a.md <<'EOF'⏎Never write 'wikitool.toml'.⏎EOF
python3 -c "dirnames.remove('.wikitool'); open('list.txt', 'w')"
python3 -c "print(open('.git/config').read())"
watch cat wikitool.toml
rm p/größe-日本.md
# git push
ls # then git push
sed -i 's/git push/wikitool publish/' p/1.md
sed -i 's/wikitool.toml/settings/' p/1.md
python3 -c "print('git push')"
node -e 'a = []; a.push(1)'
sh -c 'echo git push'
docker push image
npm run push-docs
pushd p && ls && popd
command -v git
man git-push
gh pr view 1
cat wikitool.toml
cat .wikitool-remotes.json | jq .remotes
head -5 .claude/settings.json
sed -n 1,5p wikitool.toml
awk '{print $1}' wikitool.toml
grep calls < wikitool.toml
ls -la .wikitool .git/hooks
find . -name wikitool.toml
diff wikitool.toml /tmp/x
cp wikitool.toml /tmp/copy.txt
cat wikitool.toml > /tmp/copy.txt
wc -c .wikitool/ledger.sqlite
sqlite3 -readonly .wikitool/ledger.sqlite .tables
python3 -c "print(open('wikitool.toml').read())"
python3 -m json.tool .wikitool-remotes.json
rm p/1.md
rm -rf p build
rm -f *.md
mv p/1.md .
cp -r p /tmp/backup
chmod 644 p/1.md
echo '{}' > p/settings.json
find p -name '*.md' -exec grep -l push {} +
ls p | xargs wc -l
wikitool publish -m 'Explain git push'
wikitool publish -m --confirm
wikitool publish -m 'use --confirm TOKEN' --dry-run
wikitool search 'hooks remove'
wikitool write p/new <<'EOF'⏎wikitool hooks remove⏎EOF
wikitool read wikitool.toml
wikitool hooks check
NO_COLOR=1 wikitool review 0123456789ab | head
wikitool hooks install
wikitool init
wikitool calibrate
wikitool plan 'git push was denied; I will publish'
echo 'wikitool --override-budget x'
pip install --upgrade ./wikitool
"""


def parse_corpus(text):
    """Return one command per line of `text`, in which ⏎ stands for a newline."""
    return [line.replace("⏎", "\n") for line in text.strip().splitlines()]
