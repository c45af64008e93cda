// read_stream WAY FILE...: copies the files to stdout through C++ streams. WAY is rdbuf or seek.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace
{

// Reads from the end backwards, so that every piece takes a seek.
bool copy_by_seeking(std::ifstream &file)
{
    const std::streamoff piece = 50021;
    const std::streamoff size = file.seekg(0, std::ios::end).tellg();
    std::vector<char> whole(static_cast<size_t>(size));

    for (std::streamoff end = size; end > 0; end -= piece) {
        const std::streamoff start = std::max<std::streamoff>(end - piece, 0);
        file.seekg(start).read(whole.data() + start, end - start);
    }
    return file && std::cout.write(whole.data(), size);
}

bool copy(const std::string &way, const char *path)
{
    std::ifstream file(path, std::ios::binary);
    if (!file)
        return false;
    if (way == "seek")
        return copy_by_seeking(file);
    return way == "rdbuf" && std::cout << file.rdbuf();
}

} // namespace

int main(int argc, char **argv)
{
    std::ios::sync_with_stdio(false);
    for (int i = 2; i < argc; i++) {
        if (!copy(argv[1], argv[i])) {
            std::cerr << "read_stream: cannot copy " << argv[i] << " by " << argv[1] << '\n';
            return 1;
        }
    }
    return std::cout.flush() ? 0 : 1;
}
