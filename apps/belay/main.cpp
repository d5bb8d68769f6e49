#include <CLI/CLI.hpp>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "commands.hpp"

int main(int argc, char** argv) {
  using namespace belay::tool;
  CLI::App app("Looks into belay's checkpoints. Exits with 1 on damage or a difference.", "belay");
  app.set_version_flag("--version", BELAY_VERSION);
  app.require_subcommand(0, 1);
  app.fallthrough();
  bool json = false;
  app.add_flag("--json", json, "Print JSON");

  std::string first;
  std::string second;
  std::function<int()> run;
  const auto command = [&](const char* name, const char* argument, const char* help,
                           const std::function<int()>& body) {
    CLI::App* sub = app.add_subcommand(name, help)->callback([&run, body] { run = body; });
    sub->add_option(argument, first)->required();
    return sub;
  };
  command("list", "DIR", "Checkpoints, with step, size, ranks and state",
          [&] { return list(first, json); });
  bool lists_patches = false;
  command("show", "FILE", "Arrays, with type, shape, distribution, range and MD5",
          [&] { return lists_patches ? show_patches(first, json) : show(first, json); })
      ->add_flag("--patches,--boxes", lists_patches,
                 "List the keys of patches and the boxes of fields instead");
  command("verify", "PATH", "Check every byte of a file or a folder",
          [&] { return verify(first, json); });
  command("diff", "A", "The first and the largest difference per array",
          [&] { return diff(first, second, json); })
      ->add_option("B", second)
      ->required();

  ConvertFlags flags;
  CLI::App* converting =
      command("convert", "IN", "Write a checkpoint again, as .belay, .h5 or .gio",
              [&] { return convert(first, second, flags, json); });
  converting->add_option("OUT", second)->required();
  converting->add_option("--compress", flags.compress, "none, lz4 or zstd (as IN)");
  converting->add_flag("--md5", flags.md5, "Store each array's MD5 (if IN has them)");
  converting->add_option("--subfiles", flags.subfiles, "Split a .belay file over this many files");
  converting->add_flag("-f,--force", flags.force, "Replace OUT if it exists");

  bool dry_run = false;
  CLI::App* cleaning =
      app.add_subcommand("clean", "Remove the node copies that dead runs left on this host")
          ->callback([&] { run = [&] { return clean(first, second, dry_run, json); }; });
  cleaning->add_option("DIR", first, "The node directory (the default one)");
  cleaning->add_option("--run", second, "Only this run, named as belay list does");
  cleaning->add_flag("-n,--dry-run", dry_run, "Only say what would be removed");

  try {
    app.parse(argc, argv);
    if (!run) throw UsageError("name a command: see belay --help");
    const int code = run();
    if (std::fflush(stdout) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot write the output");
    }
    return code;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    print_error(UsageError(std::string(error.what()) + "; see belay --help"), json);
    return exit_usage;
  } catch (const UsageError& error) {
    print_error(error, json);
    return exit_usage;
  } catch (const std::exception& error) {
    print_error(error, json && std::ferror(stdout) == 0);
    return exit_failed;
  }
}
